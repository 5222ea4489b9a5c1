"""What may be wrong with a run, as far as its own record tells. No I/O.

A check yields findings, each with its evidence and a next step, or raises `Unknown`. The findings
that rest on audits are in the relation `run_findings` itself, since an audit can change them.
"""
