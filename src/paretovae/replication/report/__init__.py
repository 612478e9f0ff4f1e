"""The steps that turn scores into tables, verdicts and pages.

They share these arguments:
    results: the results directory.
    paper_values: the text of config/paper_values.csv.
    missing: a notice about data sets that could not be downloaded, which precedes the caption.
    table: the three output paths of a table, in the order .csv, .md, .tex.
"""
