"""Checks finished work and puts it on the branch."""
