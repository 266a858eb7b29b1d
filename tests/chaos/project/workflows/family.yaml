id: family
activities:
  - {id: elder, type: SUBPROCESS, workflow: chain, input: "${input}"}
  - {id: younger, type: SUBPROCESS, workflow: approve, input: "${elder}"}
output: ${younger}
