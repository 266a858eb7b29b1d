agents:
  distribution-agent:
    responsibility_scope: >-
      Hands results to the person who asked and delivers them to configured channels. It is answerable for
      each recipient getting only what their role allows, and for nothing being sent twice unasked.
    run: hyperframes.agents.distribution.agent:agent
    permissions: [DISTRIBUTION_SEND]
    timeout: 10m
    concurrency: 32
    skills:
      hand_over:
        input_schema: {type: object}
        output_schema:
          type: object
          error_handling: {on_missing_input: structured_error}
      deliver:
        input_schema: {type: object}
        output_schema:
          type: object
          error_handling: {on_missing_input: structured_error}
