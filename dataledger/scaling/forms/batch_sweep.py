"""The steps to one loss by batch size, which `fit --method batch` measures."""

from dataledger.scaling.forms.form import Answer, Form

FORM = Form(
    "batch",
    "S = S_min·(1 + B_crit/B), at one loss",
    needs=(),
    answer=lambda c, _: Answer(critical_batch=c["B_crit"]),
)
