"""The lines that each known trainer prints, as its own logging code writes them.

In a line's pattern, `step` is the step and `planned` the last one. A line with no `step` belongs
to the one before it. `pairs` holds any names and numbers, and every other group is a metric.
"""

from dataclasses import dataclass, field

NUMBER = r"[-+]?(?:\d[\d,]*\.?\d*(?:[eE][-+]?\d+)?(?:[KMGTB](?![A-Za-z]))?|(?i:nan|inf))"
_LOSS_VALUE = r"[^|]*\| *lm.loss value: *"


@dataclass(frozen=True)
class LogFormat:
    """A log is of this trainer if it has one of the `lines`. `more` are read only then.

    `settings` are looked for in its other lines, and `names` has its own names of metrics.
    A `stale` metric is printed again until it changes. `first_step` is its number for step 1.
    """

    trainer: str
    lines: list[str]
    more: list[str] = field(default_factory=list)
    settings: dict[str, str] = field(default_factory=dict)
    names: dict[str, str] = field(default_factory=dict)
    stale: tuple[str, ...] = ()
    first_step: int = 1


FORMATS = (
    LogFormat(
        "Megatron, GPT-NeoX",
        [r"(?<!\w)iteration +(?P<step>\d+)/ *(?P<planned>\d+) \|(?P<pairs>.* lm.loss:.*)"],
        more=[
            rf"(?:loss|results) at [^|]*test{_LOSS_VALUE}(?P<test_loss>{NUMBER})",
            r"(?:loss|results) at (?:iteration (?P<step>\d+)|the end of training)"
            rf"{_LOSS_VALUE}(?P<val_loss>{NUMBER})",
        ],
        settings={
            "context_length": r"\sseq_length \.+ (\d+)",
            "batch_sequences": r"\s(?:global|train)_batch_size \.+ (\d+)",
            "learning_rate": r"\slr \.+ (\d[\d.e-]*\d)",
            "lr_schedule": r"\slr_decay_style \.+ ([\w-]+)",
            "optimizer": r"\soptimizer(?:_type)? \.+ (\w+)",
            "seed": r"\sseed \.+ (\d+)",
            "n_layer": r"\snum_layers \.+ (\d+)",
            "d_model": r"\shidden_size \.+ (\d+)",
            "params": r"> total params: ([\d,]+)",
            "tensor_parallel": r"\stensor_model_parallel_size \.+ (\d+)",
            "pipeline_parallel": r"\spipeline_model_parallel_size \.+ (\d+)",
            "rank_params": r"number of parameters on \(tensor, pipeline\).*?: (\d+)",
        },
    ),
    LogFormat(
        "NeMo",
        [
            r"Training epoch \d+, iteration \d+/(?P<planned>\d+) "
            r"(?=.*global_step: (?P<step>\d+))(?P<pairs>.*)"
        ],
        settings={"context_length": r"\bseq_length[=:] ?(\d+)"},
        stale=("val_loss", "val_ppl"),
        first_step=0,
    ),
    LogFormat(
        "torchtitan",
        [
            rf"validate step: +(?P<step>\d+)  loss: +(?P<val_loss>{NUMBER})  memory:",
            r"(?<!\w)step: +(?P<step>\d+)  (?P<pairs>loss: .* memory: .*)",
        ],
        settings={
            "params": r"size: ([\d,]+) total parameters",
            "batch_sequences": r"is initialized with .*global batch size (\d+)",
            "batch_tokens": r"(\d+) tokens per train step",
            "context_length": r"is initialized with .*(?:sequence|context) length (\d+)",
            "planned_steps": r"is initialized with .*total steps (\d+)",
        },
    ),
    LogFormat(
        "LitGPT",
        [rf"\| iter (?P<iter>\d+) step (?P<step>\d+) \| loss train: (?P<train_loss>{NUMBER})"],
        more=[
            rf"(?<!\w)iter (?P<iter>\d+): val loss (?P<val_loss>{NUMBER})",
            rf"Final evaluation \| val loss: (?P<val_loss>{NUMBER})",
        ],
        settings={"params": r"Total parameters: ([\d,]+)"},
    ),
    LogFormat(
        "nanotron",
        [r"iteration: (?P<step>\d+) / (?P<planned>\d+) (?P<pairs>\| .*lm_loss: .*)"],
        settings={
            "params": r"Total number of parameters: ([\d.]+[KMGT])",
            "context_length": r"sequence_length: (\d+) \|",
            "batch_sequences": r"\| global_batch_size: (\d+) \| sequence_length",
        },
    ),
    LogFormat(
        "OLMo, OLMo-core",
        [r"\[step=(?P<step>\d+)/(?:(?P<planned>\d+)|\?+)(?:,epoch=[^\]]*)?\]"],
        more=[rf"^(?:\S+: )?    (?P<name>\w[^=]*/[^=]+)=(?P<value>{NUMBER})$"],
        settings={
            "params": r"Total number of parameters: ([\d,]+)|- ([\d,]+) total params",
        },
    ),
    LogFormat(
        "MaxText",
        [r"completed step: (?P<step>\d+), (?P<pairs>seconds: .*loss: .*)"],
        more=[
            rf"Completed eval after train step (?P<step>\d+), loss=(?P<val_loss>{NUMBER})",
            rf"average loss after step=(?P<step>\d+): .*eval_loss=(?P<val_loss>{NUMBER})",
        ],
        settings={
            "planned_steps": r"Config param steps: (\d+)",
            "context_length": r"Config param max_target_length: (\d+)",
            "learning_rate": r"Config param learning_rate: (\d[\d.e-]*)",
        },
        names={"total_weights": "batch_tokens", "lm_loss": "lm_loss (own)", "seconds": "step_time"},
        first_step=0,
    ),
    LogFormat(
        "nanoGPT and its descendants, llm.c",
        [
            r"^iter (?P<step>\d+): (?P<pairs>loss .*, time .*)",
            rf"^step (?P<step>\d+): train loss (?P<train_loss_estimate>{NUMBER}),"
            rf" val loss (?P<val_loss>{NUMBER})$",
            r"^step +(?P<step>\d+)(?:/(?P<planned>\d+))? (?P<pairs>\| (?:train )?loss.*\|.*)",
            r"^step:(?P<step>\d+)/(?P<planned>\d+) (?P<pairs>(?:train|val)_loss:.*)",
            r"^s:(?P<step>\d+) (?P<pairs>(?:trl|tel|eval):.*)",
            rf"^(?P<step>\d+) (?:train (?P<train_loss>{NUMBER})|val (?P<val_loss>{NUMBER})"
            rf"|hella (?P<hellaswag>{NUMBER}))$",
        ],
        more=[rf"^(?:val|validation) loss:? (?P<val_loss>{NUMBER})$"],
        settings={
            "params": r"num_parameters[ |:]+(\d+)|number of parameters: ([\d.]+M)",
            "batch_tokens": r"total batch size[ |]+(\d+)"
            r"|(?:tokens per iteration will be|total desired batch size): ([\d,]+)",
            "context_length": r"sequence length T[ |]+(\d+)",
            "learning_rate": r"learning rate \(LR\)[ |]+(\S+)",
            "lr_schedule": r"LR scheduler[ |]+(\w+)",
            "hardware": r"^\| device +\| (.*?) *\|",
            "n_layer": r"num_layers L[ |]+(\d+)",
            "d_model": r"channels C[ |]+(\d+)",
        },
    ),
)
