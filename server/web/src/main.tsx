import "uplot/dist/uPlot.min.css";

import { render } from "preact";

render(<h1>Outfeed</h1>, document.body);
