id: chain
activities:
  - {id: a, type: TASK, skill: add}
  - {id: b, type: TASK, skill: add, input: "${a}"}
  - {id: c, type: TASK, skill: add, input: "${b}"}
output: {n: "${c.n}"}
