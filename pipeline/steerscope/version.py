"""The release's number, apart from the package's front so that any layer can import it."""

__version__ = "0.1.0"
