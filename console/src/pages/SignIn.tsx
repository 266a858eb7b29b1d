import { Button, TextInput } from "@mantine/core";
import { useState } from "react";
import { language, switchLanguage, t } from "../language";
import logo from "../logo.svg";
import { Failure } from "../parts/States";
import { goToIssuer, issuer, signIn } from "../session";

export function SignIn({ refusal }: { refusal: string }) {
  const [pasted, setPasted] = useState("");
  const sso = issuer();
  return (
    <main className="sign-in card">
      <img src={logo} alt="" width={44} height={44} />
      <h1>{t("Sign in to HyperFrames")}</h1>
      <Failure error={refusal ? new Error(refusal) : null} />
      {sso && <Button onClick={() => goToIssuer(sso)}>{t("Sign in with your organisation")}</Button>}
      <form
        className="form"
        onSubmit={(event) => {
          event.preventDefault();
          signIn(pasted.trim());
        }}
      >
        <TextInput
          type="password"
          label={t("Token")}
          required
          pattern="\s*[!-~]+\s*"
          autoComplete="off"
          value={pasted}
          onChange={(event) => setPasted(event.target.value)}
        />
        <Button type="submit" variant={sso ? "default" : "filled"}>
          {t("Sign in")}
        </Button>
      </form>
      <small>
        {t(
          "On your own machine, open the link that “hyperframes up” prints. Otherwise ask an admin for a token.",
        )}
      </small>
      <Button variant="subtle" color="gray" size="xs" onClick={switchLanguage}>
        {language === "en" ? "中文" : "English"}
      </Button>
    </main>
  );
}
