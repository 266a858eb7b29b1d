id: architect-pipeline
description: An architect and a reviewer work out a design, and then a person reviews it.
inputSchema:
  type: object
  required: [requirement]
  properties:
    requirement: {type: string, title: Requirement}
    reviewer: {type: string, title: Reviewer, description: "A user's id, or role:NAME.", default: "role:admin"}
knowledgeBindings:
  - sourceRef: knowledge/standards.md
guards: {maxTokens: 200000}

activities:
  - id: design
    type: LLM_AGENT
    llmMode: HARNESS
    consensusThreshold: 0.85
    maxRounds: 3
    contextLevel: deepDesign
    roles:
      - {name: architect, instructions: Design the simplest system that meets the requirement.}
      - {name: reviewer, instructions: Approve only a design that keeps every standard.}
    prompt:
      requirement: ${input.requirement}
      earlier_design: ${design}
      review_comment: ${feedback}
    outputSchema:
      type: object
      required: [summary, components]
      properties:
        summary: {type: string}
        components: {type: array, items: {type: string}}

  - id: review
    type: HUMAN
    assignee: ${input.reviewer}
    title: Review the design
    show: ${design}
    availableOperations: [CONFIRM, REJECT, BACKWARD]
    timeout: 3d

output: ${design}
