"""Each chart, defined once as Vega-Lite in plain dicts. `catalogue` names them; `vega` has their parts."""
