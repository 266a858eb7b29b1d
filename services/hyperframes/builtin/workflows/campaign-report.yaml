id: campaign-report
name: Campaign report
description: Reads a spend ledger, and orders if there are any, and makes a PDF report. It can wait for approval and deliver it.

inputSchema:
  type: object
  # A misspelt `approver` must not send a report out unapproved.
  additionalProperties: false
  properties:
    ledger:
      title: Ledger
      description: The spend, as CSV or a spreadsheet.
      <<: &file {type: [object, "null"], required: [artifact_id]}
    orders: {title: Orders, description: "The revenue, as CSV or a spreadsheet.", <<: *file}
    currency:
      title: Currency
      description: Of the report, and of rows that name none, such as GBP.
      <<: &text {type: [string, "null"]}
    campaign_id: {title: Campaign, description: Without it this is a plain spend report., <<: *text}
    budget: {title: Budget, description: In the report's currency., type: [number, string, "null"]}
    competitor_urls:
      title: Competitors' product pages
      description: They are compared when the budget is large.
      <<: &texts {type: [array, "null"], items: {type: string}}
    language: {title: Language, description: Of the report., enum: [en, zh], default: en}
    approver: {title: Approver, description: "A user's id, or role:NAME.", <<: *text}
    approval_timeout:
      title: Time to approve
      description: After this an admin may answer too.
      type: [string, number]
      default: 3d
    deliver_to: {title: Deliver to, description: Names in channels.yaml., uniqueItems: true, <<: *texts}
    previous_ledger: {title: Previous ledger, description: The spend of the period before., <<: *file}
    source: {title: Source, description: "A name in sources.yaml, in place of a ledger file.", <<: *text}
    period: {title: Period, description: "Such as 2024-06, or last-month.", <<: *text}
    compare: {title: Compare, description: "`previous` compares with the period before.", <<: *text}
    columns:
      title: Columns
      description: The ledger's header for a role such as amount or date.
      <<: &map {type: [object, "null"]}
    date_order: {title: Date order, description: "dmy, mdy or ymd.", <<: *text}
    decimal_mark: {title: Decimal mark, description: A full stop or a comma., <<: *text}
    signs: {title: Signs, description: "Which amounts count: as_written, reversed, positive or negative.", <<: *text}
    leave_out: {title: Leave out, description: "For a header, the values whose rows do not count.", <<: *map}
    keep: {title: Keep, description: "For a header, the values whose rows count without a question.", <<: *map}
    sheet: {title: Sheet, description: The sheet or sheets to read., type: [string, array, "null"]}
    file_currency: {title: The file's currency, description: If it is not the report's., <<: *text}
    vendor_aliases: {title: Vendor aliases, description: Spellings that mean the same vendor., <<: *map}
    exchange_rates: {title: Exchange rates, description: In place of the published ones., <<: *map}
    layouts: {title: Layouts, description: The settings of the orders or the previous ledger., <<: *map}
    scheduled_time: {title: Scheduled time, description: A schedule sets it. last-month counts from it., <<: *text}

activities:
  # A router rule sends competitive-agent work beside this step when the budget is large.
  - id: finance
    name: Analyse the figures
    type: TASK
    skill: finance-agent.analyse
    input: ${input}

  # Left out unless llm-agent has a default_model. The model sees totals and the largest names, never a row.
  - id: summary
    name: Summarise in words
    type: LLM_AGENT
    instructions: >-
      Summarise these figures for a manager in at most four plain sentences, in the given language, with no
      Markdown. Use only numbers that are given, in digits, with their sign. roi, used and ratio are fractions
      that you may write as percentages. Work nothing else out, and write no number in words.
    prompt:
      language: ${input.language}
      currency: ${finance.summary.currency}
      campaign: ${finance.summary.campaign_id}
      first_date: ${finance.summary.spend.first_date}
      last_date: ${finance.summary.spend.last_date}
      spend: ${finance.summary.spend.total}
      transactions: ${finance.summary.spend.rows}
      largest_vendors: ${finance.summary.spend.top_vendors[0:5]}
      largest_categories: ${finance.summary.spend.by_category[0:5]}
      revenue: ${finance.summary.revenue.total}
      roi: ${finance.summary.roi}
      budget: ${finance.summary.budget}
      spend_against_previous_period: ${finance.summary.comparison.total}
    outputSchema:
      type: object
      required: [summary]
      properties: {summary: {type: string, minLength: 1, maxLength: 1500}}
    maxRepairs: 1
    retry: {maxAttempts: 2}
    onError: report

  - id: report
    name: Write the report
    type: TASK
    skill: report-agent.render
    input:
      finance: ${finance.summary}
      competitive: ${routed.finance.competitive-agent}
      language: ${input.language}
      competitor_urls: ${input.competitor_urls}
      written_summary: ${summary.summary}

  - id: approve
    name: Approve
    type: HUMAN
    when: $.input.approver
    assignee: {user: "${input.approver}"}
    title: "Approve: ${report.title}"
    show:
      headline: ${report.headline}
      report: ${report.pdf}
      deliver_to: ${input.deliver_to}
    availableOperations: [CONFIRM, REJECT, BACKWARD, DELEGATE]
    timeout: ${input.approval_timeout}

  - id: send
    name: Deliver
    type: FOR_EACH
    when: $.input.deliver_to
    items: ${input.deliver_to}
    failFast: false
    activities:
      - id: deliver
        type: TASK
        skill: distribution-agent.deliver
        retry: {maxAttempts: 5, backoff: 5s}
        input:
          channel: ${item}
          title: ${report.title}
          text: ${report.headline}
          files: ${report.files}
          rows: ${finance.rows}
          language: ${input.language}

  - id: handover
    name: Hand over
    type: TASK
    skill: distribution-agent.hand_over
    input:
      title: ${report.title}
      text: ${report.headline}
      files: ${report.files}
      rows: ${finance.rows}
      language: ${input.language}

output: ${handover}
