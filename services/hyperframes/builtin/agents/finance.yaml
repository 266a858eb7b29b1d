agents:
  finance-agent:
    responsibility_scope: >-
      Reads ledgers and orders, and is answerable for every total being exact and every source line being
      accounted for. It hands on figures; the rows go only to an admin.
    run: hyperframes.agents.finance.agent:agent
    permissions: [FINANCE_READ_INVOICE]
    timeout: 10m
    concurrency: 4
    skills:
      analyse:
        input_schema: {type: object}
        output_schema:
          type: object
          error_handling: {on_missing_input: structured_error}
