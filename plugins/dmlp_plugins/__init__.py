"""The built-in plugins. They use only `dmlp_cli.plugin`, and load through entry points like anyone's."""
