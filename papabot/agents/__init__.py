"""Agents do the tasks. They share one small interface: a message goes in and a message comes out."""
