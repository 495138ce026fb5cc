"""Fetches and builds real projects, trains policies from recipes, and measures the results.

What is built, trained and measured is data, in the TOML files that `data.py` names. A module here
imports only those that come before it in this list:

    commands, data, tables    running programs, reading the data, and printing results
    projects                  a project's sources and its compile commands
    corpora, programs         a project as a corpus, and as a whole program
    code_pairs                generated data for code models
    policies                  training and evaluating a policy
    experiments               one class for each kind of measurement
"""
