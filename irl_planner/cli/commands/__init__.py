"""One module per command, each registered in `cli.main`.

A module's docstring is the command's help text. `add_arguments` declares its arguments, and
`run_command` returns its exit status. Modules that load torch or Numba are imported inside
`run_command`, so that `--help` starts quickly.
"""
