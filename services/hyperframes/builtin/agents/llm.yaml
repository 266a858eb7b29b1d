agents:
  llm-agent:
    responsibility_scope: Asks language models on the engine's behalf, keeps the providers' keys, and is answerable for 
      the usage that it reports.
    run: hyperframes.agents.llm.agent:agent
    # A direct call would spend money outside any run's budget.
    callers: [engine]
    permissions: [MODEL_RECALL]
    timeout: 20m
    skills:
      quote:
        description: Checks an activity's models and knowledge, and gives what the engine needs to reserve a budget.
        input_schema:
          additionalProperties: false
          properties:
            models: {items: {$ref: '#/$defs/Choice'}, type: array}
            knowledge: {default: [], items: {$ref: '#/$defs/Binding'}, type: array}
            recall: {default: false, type: boolean}
          required: [models]
          title: QuoteRequest
          type: object
          $defs:
            Binding:
              additionalProperties: false
              properties:
                source: {type: string}
                layer: {default: KNOWLEDGE, type: string}
                keys: {default: [], items: {type: string}, type: array}
              required: [source]
              title: Binding
              type: object
            Choice:
              additionalProperties: false
              properties:
                provider: {type: string}
                model: {type: string}
                temperature: {anyOf: [type: number, type: 'null'], default: null}
                max_tokens: {anyOf: [type: integer, type: 'null'], default: null}
              required: [provider, model]
              title: Choice
              type: object
        output_schema:
          properties: {quotes: {items: {$ref: '#/$defs/Quote'}, type: array}}
          required: [quotes]
          title: Quotes
          type: object
          error_handling: {on_missing_input: structured_error}
          $defs:
            Quote:
              additionalProperties: false
              properties:
                provider: {type: string}
                model: {type: string}
                temperature: {anyOf: [type: number, type: 'null'], default: null}
                max_tokens: {anyOf: [type: integer, type: 'null'], default: null}
                output_cap: {type: integer}
                knowledge_bytes: {type: integer}
                input_price: {anyOf: [type: number, type: 'null']}
                output_price: {anyOf: [type: number, type: 'null']}
              required:
                - provider
                - model
                - temperature
                - max_tokens
                - output_cap
                - knowledge_bytes
                - input_price
                - output_price
              title: Quote
              type: object
      chat:
        description: Asks a model once, and streams its text to whoever watches.
        input_schema:
          additionalProperties: false
          properties:
            provider: {type: string}
            model: {type: string}
            temperature: {anyOf: [type: number, type: 'null'], default: null}
            max_tokens: {anyOf: [type: integer, type: 'null'], default: null}
            task: {type: string}
            system: {default: '', type: string}
            process: {default: '', type: string}
            knowledge: {default: [], items: {$ref: '#/$defs/Binding'}, type: array}
            tools:
              default: []
              items: {additionalProperties: true, type: object}
              type: array
            rounds:
              default: []
              items: {items: {additionalProperties: true, type: object}, type: array}
              type: array
            may_call: {default: true, type: boolean}
            answer_schema:
              anyOf: [{additionalProperties: true, type: object}, type: 'null']
              default:
            remember: {anyOf: [$ref: '#/$defs/OldRound', type: 'null'], default: null}
          required: [provider, model, task]
          title: Chat
          type: object
          $defs:
            Binding:
              additionalProperties: false
              properties:
                source: {type: string}
                layer: {default: KNOWLEDGE, type: string}
                keys: {default: [], items: {type: string}, type: array}
              required: [source]
              title: Binding
              type: object
            OldRound:
              additionalProperties: false
              properties:
                conversation: {type: string}
                number: {type: integer}
                messages: {items: {additionalProperties: true, type: object}, type: array}
              required: [conversation, number, messages]
              title: OldRound
              type: object
        output_schema:
          properties:
            text: {type: string}
            tool_calls: {items: {$ref: '#/$defs/ToolCall'}, type: array}
            finish_reason: {type: string}
            refusal: {anyOf: [type: string, type: 'null']}
            reasoning: {anyOf: [type: string, type: 'null']}
          required: [text, tool_calls, finish_reason, refusal, reasoning]
          title: Answer
          type: object
          error_handling: {on_missing_input: structured_error}
          $defs:
            ToolCall:
              properties:
                id: {default: '', type: string}
                name: {default: '', type: string}
                arguments: {default: '', type: string}
              required: [id, name, arguments]
              title: ToolCall
              type: object
      recall:
        description: Finds the passages of the knowledge, and of the memory shared with it, that are nearest in meaning.
        input_schema:
          additionalProperties: false
          properties:
            query: {maxLength: 2000, minLength: 1, type: string}
            knowledge: {default: [], items: {$ref: '#/$defs/Binding'}, type: array}
            conversation: {anyOf: [type: string, type: 'null'], default: null}
            limit: {default: 5, maximum: 50, minimum: 1, type: integer}
          required: [query]
          title: Search
          type: object
          $defs:
            Binding:
              additionalProperties: false
              properties:
                source: {type: string}
                layer: {default: KNOWLEDGE, type: string}
                keys: {default: [], items: {type: string}, type: array}
              required: [source]
              title: Binding
              type: object
        output_schema:
          properties: {passages: {items: {$ref: '#/$defs/Passage'}, type: array}}
          required: [passages]
          title: Passages
          type: object
          error_handling: {on_missing_input: structured_error}
          $defs:
            Passage:
              properties: {source: {type: string}, text: {type: string}, score: {type: number}}
              required: [source, text, score]
              title: Passage
              type: object
