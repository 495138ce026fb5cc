project('text', 'c')
# Flags for all targets must come before the first of them.
executable('text', 'main.c', link_with: static_library('parts', 'words.c', 'numbers.c'))
