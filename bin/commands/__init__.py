"""The commands of the command line. `bin.main` imports each module only when it is called for."""
