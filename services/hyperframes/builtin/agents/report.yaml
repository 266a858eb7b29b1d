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
              Too many rows are unreadable or faulty for a report to be trusted. Correct the amounts and dates in
              the file, or pass `columns` or `date_order` if it was misread, and run it again.
              `hyperframes trace RUN_ID --json` lists the lines under "unreadable".
        input_schema:
          properties:
            finance: {$ref: '#/$defs/Finance', description: The finance agent's summary.}
            competitive:
              anyOf: [$ref: '#/$defs/Competitive', type: 'null']
              default:
              description: Null if no comparison ran.
            competitor_urls:
              anyOf: [{items: {type: string}, type: array}, type: 'null']
              default:
              description: The pages that the user asked for.
            language:
              anyOf: [type: string, type: 'null']
              default:
              description: en (the default) or zh.
            written_summary:
              anyOf: [type: string, type: 'null']
              default:
              description: A model's prose, yet to be checked.
          required: [finance]
          title: Request
          type: object
          $defs:
            Budget:
              additionalProperties: true
              properties:
                amount: {anyOf: [type: number, type: string]}
                remaining: {anyOf: [type: number, type: string]}
                used: {anyOf: [type: number, type: 'null'], default: null}
              required: [amount, remaining]
              title: Budget
              type: object
            Change:
              additionalProperties: true
              properties:
                name: {type: string}
                current: {anyOf: [type: number, type: string]}
                previous: {anyOf: [type: number, type: string]}
                change: {anyOf: [type: number, type: string]}
                ratio: {anyOf: [type: number, type: 'null'], default: null}
              required: [name, current, previous, change]
              title: Change
              type: object
            Comparison:
              additionalProperties: true
              properties:
                period: {type: string}
                previous_period: {type: string}
                partial: {default: false, type: boolean}
                total: {$ref: '#/$defs/Change'}
                by_vendor: {default: [], items: {$ref: '#/$defs/Change'}, type: array}
                other_vendors: {anyOf: [$ref: '#/$defs/Change', type: 'null'], default: null}
                by_category: {default: [], items: {$ref: '#/$defs/Change'}, type: array}
                other_categories: {anyOf: [$ref: '#/$defs/Change', type: 'null'], default: null}
              required: [period, previous_period, total]
              title: Comparison
              type: object
            Competitive:
              additionalProperties: true
              properties:
                competitors: {default: [], items: {$ref: '#/$defs/Competitor'}, type: array}
                notes: {default: [], items: {$ref: '#/$defs/PageNote'}, type: array}
                rates:
                  anyOf: [$ref: '#/$defs/Rates', type: 'null']
                  default:
                  description: Sent if the currency was not yet known.
              title: Competitive
              type: object
            Competitor:
              additionalProperties: true
              properties:
                url: {type: string}
                name: {anyOf: [type: string, type: 'null'], default: null}
                price: {anyOf: [type: number, type: string]}
                currency: {anyOf: [type: string, type: 'null'], default: null}
                high_price: {anyOf: [type: number, type: string, type: 'null'], default: null}
                list_price: {anyOf: [type: number, type: string, type: 'null'], default: null}
                converted_price: {anyOf: [type: number, type: string, type: 'null'], default: null}
                converted_high_price: {anyOf: [type: number, type: string, type: 'null'], default: null}
                converted_currency: {anyOf: [type: string, type: 'null'], default: null}
                rate_date: {anyOf: [{format: date, type: string}, type: 'null'], default: null}
              required: [url, price]
              title: Competitor
              type: object
            Customers:
              additionalProperties: true
              properties:
                count: {type: integer}
                repeat_buyers: {type: integer}
                repeat_rate: {type: number}
                repeat_total: {anyOf: [type: number, type: string]}
                rows_without_customer: {default: 0, type: integer}
              required: [count, repeat_buyers, repeat_rate, repeat_total]
              title: Customers
              type: object
            FileReading:
              additionalProperties: true
              properties:
                role: {type: string}
                name: {type: string}
                sha256: {type: string}
                sheets: {default: [], items: {type: string}, type: array}
                columns: {additionalProperties: {type: string}, type: object}
                date_order: {anyOf: [type: string, type: 'null'], default: null}
                decimal_mark: {default: ., type: string}
                rows: {type: integer}
                counted: {type: integer}
                excluded: {type: integer}
                unreadable_rows: {type: integer}
                unreadable: {default: [], items: {$ref: '#/$defs/UnreadableRow'}, type: array}
                quality_score: {type: number}
              required:
                - role
                - name
                - sha256
                - columns
                - rows
                - counted
                - excluded
                - unreadable_rows
                - quality_score
              title: FileReading
              type: object
            Finance:
              additionalProperties: true
              properties:
                currency: {type: string}
                campaign_id: {anyOf: [type: string, type: 'null'], default: null}
                test_data: {default: false, type: boolean}
                source: {anyOf: [type: string, type: 'null'], default: null}
                period: {anyOf: [$ref: '#/$defs/Period', type: 'null'], default: null}
                spend: {$ref: '#/$defs/Spend'}
                revenue: {anyOf: [$ref: '#/$defs/Revenue', type: 'null'], default: null}
                roi: {anyOf: [type: number, type: 'null'], default: null}
                budget: {anyOf: [$ref: '#/$defs/Budget', type: 'null'], default: null}
                comparison: {anyOf: [$ref: '#/$defs/Comparison', type: 'null'], default: null}
                quality_score: {type: number}
                files: {default: [], items: {$ref: '#/$defs/FileReading'}, type: array}
                notes: {default: [], items: {$ref: '#/$defs/FinanceNote'}, type: array}
              required: [currency, spend, quality_score]
              title: Finance
              type: object
            FinanceNote:
              additionalProperties: true
              properties:
                code: {type: string}
                file: {type: string}
                level: {type: string}
                params: {additionalProperties: true, default: {}, type: object}
                message: {type: string}
              required: [code, file, level, message]
              title: FinanceNote
              type: object
            PageNote:
              additionalProperties: true
              properties:
                url: {type: string}
                code: {type: string}
                detail: {anyOf: [type: string, type: 'null'], default: null}
                message: {type: string}
              required: [url, code, message]
              title: PageNote
              type: object
            Period:
              additionalProperties: true
              properties:
                label: {type: string}
                start: {format: date, type: string}
                end: {format: date, type: string}
              required: [label, start, end]
              title: Period
              type: object
            Rates:
              additionalProperties: true
              properties:
                day: {format: date, type: string}
                per_euro:
                  additionalProperties: {anyOf: [type: number, type: string]}
                  type: object
              required: [day, per_euro]
              title: Rates
              type: object
            Remainder:
              additionalProperties: true
              properties:
                count: {type: integer}
                total: {anyOf: [type: number, type: string]}
                rows: {type: integer}
              required: [count, total, rows]
              title: Remainder
              type: object
            Revenue:
              additionalProperties: true
              properties:
                rows: {type: integer}
                total: {anyOf: [type: number, type: string]}
                first_date: {anyOf: [{format: date, type: string}, type: 'null'], default: null}
                last_date: {anyOf: [{format: date, type: string}, type: 'null'], default: null}
                by_month: {default: [], items: {$ref: '#/$defs/Share'}, type: array}
                other_months: {anyOf: [$ref: '#/$defs/Remainder', type: 'null'], default: null}
                by_region: {default: [], items: {$ref: '#/$defs/Share'}, type: array}
                other_regions: {anyOf: [$ref: '#/$defs/Remainder', type: 'null'], default: null}
                orders: {type: integer}
                average_order_value: {anyOf: [type: number, type: string, type: 'null'], default: null}
                refund_rows: {default: 0, type: integer}
                refund_total: {anyOf: [type: number, type: string], default: '0.00'}
                customers: {anyOf: [$ref: '#/$defs/Customers', type: 'null'], default: null}
              required: [rows, total, orders]
              title: Revenue
              type: object
            Share:
              additionalProperties: true
              properties:
                name: {type: string}
                total: {anyOf: [type: number, type: string]}
                rows: {type: integer}
              required: [name, total, rows]
              title: Share
              type: object
            Spend:
              additionalProperties: true
              properties:
                rows: {type: integer}
                total: {anyOf: [type: number, type: string]}
                first_date: {anyOf: [{format: date, type: string}, type: 'null'], default: null}
                last_date: {anyOf: [{format: date, type: string}, type: 'null'], default: null}
                by_month: {default: [], items: {$ref: '#/$defs/Share'}, type: array}
                other_months: {anyOf: [$ref: '#/$defs/Remainder', type: 'null'], default: null}
                vendors: {default: 0, type: integer}
                top_vendors: {default: [], items: {$ref: '#/$defs/Share'}, type: array}
                other_vendors: {anyOf: [$ref: '#/$defs/Remainder', type: 'null'], default: null}
                by_category: {default: [], items: {$ref: '#/$defs/Share'}, type: array}
                other_categories: {anyOf: [$ref: '#/$defs/Remainder', type: 'null'], default: null}
                net_total: {anyOf: [type: number, type: string, type: 'null'], default: null}
                tax_total: {anyOf: [type: number, type: string, type: 'null'], default: null}
              required: [rows, total]
              title: Spend
              type: object
            UnreadableRow:
              additionalProperties: true
              properties: {line: {type: integer}, reason: {type: string}}
              required: [line, reason]
              title: UnreadableRow
              type: object
        output_schema:
          properties:
            files:
              description: report.pdf, summary.json, report.md and report.html.
              items: {$ref: '#/$defs/Artifact'}
              type: array
            pdf: {$ref: '#/$defs/Artifact'}
            title: {type: string}
            headline: {description: The main figures in a sentence of plain text., type: string}
          required: [files, pdf, title, headline]
          title: Result
          type: object
          error_handling: {on_missing_input: structured_error}
          $defs:
            Artifact:
              description: A file that travels by reference.
              properties:
                artifact_id: {type: string}
                name: {type: string}
                media_type: {type: string}
                size: {type: integer}
                sha256: {type: string}
                roles:
                  anyOf: [{items: {type: string}, type: array}, type: 'null']
                  default:
                agents:
                  anyOf: [{items: {type: string}, type: array}, type: 'null']
                  default:
              required: [artifact_id, name, media_type, size, sha256, roles, agents]
              title: Artifact
              type: object
