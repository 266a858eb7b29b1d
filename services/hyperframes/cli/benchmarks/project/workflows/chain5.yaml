id: chain5
description: Five steps in a row.
activities:
  - {id: step1, type: TASK, skill: bump, input: "${input}"}
  - {id: step2, type: TASK, skill: bump, input: "${step1}"}
  - {id: step3, type: TASK, skill: bump, input: "${step2}"}
  - {id: step4, type: TASK, skill: bump, input: "${step3}"}
  - {id: step5, type: TASK, skill: bump, input: "${step4}"}
