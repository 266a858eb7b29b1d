id: spread
activities:
  - id: both
    type: PARALLEL
    branches:
      left: [{id: a, type: TASK, skill: add}, {id: b, type: TASK, skill: add, input: "${a}"}]
      right:
        - id: all
          type: FOR_EACH
          items: [10, 20, 30]
          activities: [{id: one, type: TASK, skill: add, input: {n: "${item}"}}]
  - {id: joined, type: TASK, skill: add, input: "${b}"}
output: {n: "${joined.n}", each: "${all[*].n}"}
