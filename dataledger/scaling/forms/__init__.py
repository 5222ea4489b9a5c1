"""The forms that a law can take, a module each."""

import importlib

from dataledger.scaling.forms.form import Form

_MODULES = (
    "kaplan_joint",
    "of_params",
    "of_data",
    "of_compute",
    "of_steps",
    "critical_batch",
    "allocation",
    "additive",
    "repeated",
    "batch_sweep",
    "blend",
    "hyperparameters",
    "mixture",
)
FORMS: dict[str, Form] = {
    form.name: form for form in (importlib.import_module(f"{__name__}.{m}").FORM for m in _MODULES)
}
