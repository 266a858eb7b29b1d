agents:
  report-agent:
    responsibility_scope: >-
      Turns the finance and competitive summaries into a report, and is answerable for it showing their
      figures faithfully, with every caveat. It never sees invoice rows.
    run: hyperframes.agents.report.agent:agent
    timeout: 2m
    concurrency: 2
    skills:
      render:
        requires:
          - condition: $.metadata.data_quality_score >= 0.85
            reason: >-
              Too many rows could not be read for a report to be trusted (the data quality score must be at
              least 0.85). Correct the amounts and dates in the file, or pass `columns` or `date_order` if the
              wrong column or date order was used, and run it again.
        input_schema: {type: object}
        output_schema:
          type: object
          error_handling: {on_missing_input: structured_error}
