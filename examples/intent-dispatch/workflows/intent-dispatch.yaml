id: intent-dispatch
description: Understands a customer's request, has that confirmed, and hands it to the scene group for it.
inputSchema:
  type: object
  required: [request]
  properties:
    request: {type: string, title: Request}
knowledgeBindings:
  - {layer: INTENT, scopeKeys: [intents], sourceRef: knowledge/intents.json}

activities:
  - id: understand
    type: LLM_AGENT
    instructions: Say which intent the request has, and sum it up in a sentence that keeps any order id.
    prompt:
      request: ${input.request}
      correction: ${feedback}
    outputSchema:
      type: object
      required: [intent, summary]
      properties:
        intent: {enum: [refund, delivery, other]}
        summary: {type: string}

  - id: confirm
    type: HUMAN
    title: Is this what the customer wants?
    show: ${understand}
    availableOperations: [CONFIRM, REJECT, BACKWARD]
    timeout: 1d
    next:
      - {to: refunds, condition: "$.understand.intent == 'refund'"}
      - {to: deliveries, condition: "$.understand.intent == 'delivery'"}
    defaultFlow: unhandled

  # A scene group sees what is injected and its own knowledge, and nothing else of this run.
  - id: refunds
    type: TASK
    taskMode: SCENE_GROUP
    sceneGroupContextInjection: {wish: "${understand.summary}"}
    sgHumanStrategy: CRITICAL_PAUSE
    sgKnowledgeBindings:
      - {scopeKeys: [Refunds], sourceRef: knowledge/policies.md}
    activitysSet:
      - id: settle
        type: LLM_AGENT
        instructions: Look the order up, refund what the policy allows, and tell the customer what you did.
        prompt: ${wish}
        tools: [find_order, {skill: refund, confirm: true}]
        askPerson: true
    saveAs: reply
    next: END

  - id: deliveries
    type: TASK
    taskMode: SCENE_GROUP
    sceneGroupContextInjection: {wish: "${understand.summary}"}
    sgKnowledgeBindings:
      - {scopeKeys: [Delivery], sourceRef: knowledge/policies.md}
    activitysSet:
      - id: trace
        type: LLM_AGENT
        instructions: Look the order up, and tell the customer when to expect it.
        prompt: ${wish}
        tools: [find_order]
    saveAs: reply
    next: END

  - id: unhandled
    type: SET
    value: No scene group handles this request.
    saveAs: reply

output:
  intent: ${understand.intent}
  reply: ${reply}
