"""The typed config, and the data sets, variants, tables and designs that it defines."""
