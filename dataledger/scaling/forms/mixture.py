"""A mixture's loss by its weights. `scaling/mixture_law.py` fits and evaluates it."""

from dataledger.scaling.forms.form import Form

FORM = Form("mixture", "L = E + (c0 + sum of c_i·w_i^gamma)^-alpha, for each evaluation set")
