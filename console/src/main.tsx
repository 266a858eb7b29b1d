import "./mantine.css";
import "./styles.css";
import "./parts/parts.css";
import "./pages/pages.css";
import "./run/run.css";

import { createTheme, MantineProvider } from "@mantine/core";
import { QueryClientProvider } from "@tanstack/react-query";
import { createRoot } from "react-dom/client";
import { queries } from "./api";
import { language } from "./language";
import { Console } from "./Shell";
import { meta, takeCode, takeLink } from "./session";

const theme = createTheme({
  primaryColor: "indigo",
  primaryShade: { light: 7, dark: 6 },
  defaultRadius: "md",
  respectReducedMotion: true,
  fontFamily: 'Inter, system-ui, -apple-system, "Segoe UI", "PingFang SC", "Noto Sans CJK SC", sans-serif',
  colors: {
    dark: [
      "#e4e6ec",
      "#c0c4d0",
      "#9aa0b1",
      "#6c7285",
      "#343947",
      "#2a2e3a",
      "#20232d",
      "#181a22",
      "#121319",
      "#0d0e13",
    ],
  },
  components: { Badge: { defaultProps: { variant: "light", radius: "sm", tt: "none", fw: 600 } } },
});

const nonce = () => meta("nonce");

document.documentElement.lang = language;
takeLink();
addEventListener("hashchange", () => takeLink() && location.reload());
// Another tab has signed in or out, and this one must not act as someone whom it does not show.
addEventListener("storage", (event) => event.key === "hf.token" && location.reload());
// The libraries' scroll lock looks here for the nonce of its style element.
Object.assign(globalThis, { __webpack_nonce__: nonce() });

takeCode()
  .then(
    () => "",
    (error: Error) => error.message,
  )
  .then((refusal) =>
    createRoot(document.getElementById("root") as HTMLElement).render(
      <MantineProvider theme={theme} defaultColorScheme="auto" getStyleNonce={nonce}>
        <QueryClientProvider client={queries}>
          <Console refusal={refusal} />
        </QueryClientProvider>
      </MantineProvider>,
    ),
  );
