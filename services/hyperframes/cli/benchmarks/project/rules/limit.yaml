# Evaluated on every request, and never true.
- rule_id: no-negative-counts
  match: {receiver: counter-agent}
  condition: $.input.n < 0
  actions: [{type: reject}]
