"""Runs the model on the arrays of one .npz file, by name, and saves its outputs in another."""

import sys
import zipfile

import model as generated
import numpy as np

with np.load(sys.argv[1]) as inputs, generated.Model() as model, zipfile.ZipFile(sys.argv[2], "w") as out:
    for name, array in model(**inputs).items():
        with out.open(name + ".npy", "w") as member:
            np.save(member, array)
