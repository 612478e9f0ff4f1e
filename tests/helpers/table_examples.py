"""One small table, as values and as text in several dialects."""

import io

import numpy as np
import pandas as pd

CLEAN = "loss,Größe\n1234.5,3\n0.25,-40\n7,5\n19.125,6\n"
SEMICOLONS = CLEAN.replace(",", ";").replace(".", ",")
VALUES = [[1234.5, 3], [0.25, -40], [7, 5], [19.125, 6]]
FRAME = pd.DataFrame(VALUES, columns=["loss", "Größe"], dtype=float)
FROM_R = '"loss" "Größe"\n"1" 1234.5 3\n"2" 0.25 -40\n"7" 7 5\n"a b" 19.125 6\n'


def format_savetxt(**options):
    np.savetxt(file := io.StringIO(), VALUES, **options)
    return file.getvalue()
