id: approve
activities:
  - {id: a, type: TASK, skill: add}
  - {id: person, type: HUMAN, show: "${a}", timeout: 1h}
  - {id: b, type: TASK, skill: add, input: "${a}"}
output: {n: "${b.n}", comment: "${person.comment}"}
