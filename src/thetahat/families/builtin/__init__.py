"""One module a family. Each defines `family`."""
