id: listen
activities:
  - {id: first, type: AGENT_EVENT, waitConfig: {events: [count]}}
  - {id: a, type: TASK, skill: add, input: "${first}"}
  - {id: pause, type: TIMER, duration: 50ms}
  - {id: second, type: AGENT_EVENT, waitConfig: {events: [count]}}
output: {n: "${a.n}", second: "${second.n}"}
