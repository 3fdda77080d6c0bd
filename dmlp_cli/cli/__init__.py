"""The command line. Nothing outside this package imports typer or rich."""
