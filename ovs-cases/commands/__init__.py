"""The subcommands of `callfold ovs` that need a module of their own."""
