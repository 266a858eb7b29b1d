id: fan8
description: One step, eight at once, and one more.
activities:
  - {id: first, type: TASK, skill: bump}
  - id: eight
    type: FOR_EACH
    items: [0, 1, 2, 3, 4, 5, 6, 7]
    activities: [{id: one, type: TASK, skill: bump, input: "${first}"}]
  - {id: last, type: TASK, skill: bump, input: "${eight[7]}"}
