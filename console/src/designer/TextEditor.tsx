/** The file's text. Edits made elsewhere arrive here as changes, so one history undoes both kinds. */

import { defaultKeymap, history, historyKeymap, redo, undo } from "@codemirror/commands";
import { yaml } from "@codemirror/lang-yaml";
import { syntaxHighlighting } from "@codemirror/language";
import { setDiagnostics } from "@codemirror/lint";
import { Annotation, EditorState } from "@codemirror/state";
import { EditorView, highlightActiveLine, keymap, lineNumbers } from "@codemirror/view";
import { classHighlighter } from "@lezer/highlight";
import {
  type Ref,
  useEffect,
  useEffectEvent,
  useImperativeHandle,
  useLayoutEffect,
  useRef,
  useState,
} from "react";
import { t } from "../language";
import { meta } from "../session";
import type { Finding } from "./definitions";

export interface TextControls {
  undo: () => void;
  redo: () => void;
  show: (offset: number) => void;
  showLine: (line: number) => void;
}

interface Props {
  ref: Ref<TextControls>;
  text: string;
  onChange: (text: string) => void;
  problems: Finding[];
}

const FROM_OUTSIDE = Annotation.define<boolean>();

const lineAt = ({ state: { doc } }: EditorView, number: number) =>
  doc.line(Math.min(Math.max(number, 1), doc.lines));

export function TextEditor({ ref, text, onChange, problems }: Props) {
  const parent = useRef<HTMLDivElement>(null);
  const [view, setView] = useState<EditorView>();
  const typed = useEffectEvent(onChange);
  const first = useRef(text);
  useEffect(() => {
    const extensions = [
      lineNumbers(),
      history(),
      highlightActiveLine(),
      keymap.of([...defaultKeymap, ...historyKeymap]),
      yaml(),
      syntaxHighlighting(classHighlighter),
      EditorView.cspNonce.of(meta("nonce")),
      EditorView.contentAttributes.of({ "aria-label": t("Text") }),
      EditorView.updateListener.of(({ docChanged, transactions, state }) => {
        if (docChanged && !transactions.some((each) => each.annotation(FROM_OUTSIDE)))
          typed(state.doc.toString());
      }),
    ];
    const made = new EditorView({
      parent: parent.current as HTMLElement,
      state: EditorState.create({ doc: first.current, extensions }),
    });
    setView(made);
    return () => made.destroy();
  }, []);
  useLayoutEffect(() => {
    const [before, after] = [view?.state.doc.toString() ?? "", text.replaceAll("\r\n", "\n")];
    if (!view || before === after) return;
    let from = 0;
    while (before[from] === after[from]) from++;
    let same = 0;
    while (
      from + same < Math.min(before.length, after.length) &&
      before.at(-1 - same) === after.at(-1 - same)
    )
      same++;
    const changes = { from, to: before.length - same, insert: after.slice(from, after.length - same) };
    view.dispatch({ changes, annotations: FROM_OUTSIDE.of(true) });
  }, [view, text]);
  useEffect(() => {
    if (!view) return;
    const marks = problems.map(({ line, message, warning }) => {
      const { from, to, text } = lineAt(view, line);
      return {
        from: from + text.length - text.trimStart().length,
        to,
        message,
        severity: warning ? "warning" : "error",
      } as const;
    });
    view.dispatch(setDiagnostics(view.state, marks));
  }, [view, problems]);
  useImperativeHandle(ref, () => {
    const show = (offset: number) =>
      view?.dispatch({
        selection: { anchor: Math.min(offset, view.state.doc.length) },
        scrollIntoView: true,
      });
    return {
      undo: () => view && undo(view),
      redo: () => view && redo(view),
      show,
      showLine: (line) => {
        if (view) show(lineAt(view, line).from);
        view?.focus();
      },
    };
  }, [view]);
  return <div ref={parent} className="text" />;
}
