-- Speed and compute of each timed run.
SELECT run, hardware, seconds, tokens_per_second, flops / seconds AS flops_per_second, pf_days FROM runs WHERE seconds > 0 ORDER BY run;
