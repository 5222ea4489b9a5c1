"""The published laws, and the methods that fit a ledger's own."""

from dataledger.scaling.forms import FORMS

PUBLISHED = {law.name: law for form in FORMS.values() for law in form.published}
LOSS_METHODS = {method.name: (form, method) for form in FORMS.values() for method in form.methods}
METHODS = ("auto", *LOSS_METHODS, "envelope", "isoflop", "batch", "hyperparameters", "mixture")
