import "uplot/dist/uPlot.min.css";
import "./styles/theme.css";
import "./styles/page.css";
import "./styles/controls.css";
import "./styles/tables.css";
import "./styles/charts.css";
import "./styles/views.css";

import { render } from "preact";

import { refresh } from "./api/poll.ts";
import { App } from "./app.tsx";
import { readAddress } from "./state/route.ts";

readAddress();
addEventListener("hashchange", readAddress);
document.addEventListener("visibilitychange", refresh);
addEventListener("keydown", (event) => {
  const typing =
    event.target instanceof HTMLElement && event.target.matches("input[type=text], input[type=search], textarea");
  const search = document.querySelector<HTMLInputElement>("input[type=search]");
  if (event.key !== "/" || typing || !search) return;
  event.preventDefault();
  search.focus();
});

render(<App />, document.body);
