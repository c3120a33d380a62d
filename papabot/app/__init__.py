"""Uses that span the parts. The command line and the gateway are thin faces on these."""
