"""Fetches and builds real projects, trains policies from recipes, and measures the results.

What is built, trained and measured is data, in the TOML files that `data.py` names. A module here
imports only those that come before it in this list:

    commands, data, tables    running programs, reading the data, and printing results
    plots                     drawing results as SVG
    modes                     separate compilation, ThinLTO and full LTO, and their flags
    machines                  how a program for this host, AArch64 or Cortex-M is built and run
    executables               the size of a built program, and what it costs to run
    debian                    downloading a source package
    projects                  a project's sources and its compile commands
    cargo                     building a project in Rust
    programs                  a project as a whole program
    releases                  a program's release, plain and with rlopt
    corpora                   a project or a program as a corpus
    code_pairs                generated data for code models
    policies                  training and evaluating a policy
    experiments               one class for each kind of measurement
"""
