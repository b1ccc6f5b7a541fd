"""One module for each subcommand, each with a class `Command`."""
