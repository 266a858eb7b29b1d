agents:
  competitive-agent:
    responsibility_scope: >-
      Reads competitors' public product pages, and is answerable for each price being the one that the
      page states. It sees no ledger.
    run: hyperframes.agents.competitive.agent:agent
    permissions: [COMPETITIVE_READ_WEB]
    timeout: 3m
    concurrency: 4
    skills:
      compare:
        input_schema: {type: object}
        output_schema:
          type: object
          error_handling: {on_missing_input: structured_error}
