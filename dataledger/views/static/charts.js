// Draws each figure.chart with Bokeh, from the JSON that views/plotting.py puts in it.
// In the viewer, a chart's zoom, axes, smoothing and hidden series are kept in the page's address.
(() => {
  const IN_VIEWER = location.protocol.startsWith("http");
  const SOFT = "#5d6875";
  const FONT = "system-ui, sans-serif";
  const NEAR_PIXELS = 40;
  const CAPTION_PIXELS = 58;
  const FEW_POINTS = 40;
  const charts = new Map();
  Bokeh.logger.set_level("warn");

  function element(tag, properties = {}, ...children) {
    const made = Object.assign(document.createElement(tag), properties);
    made.append(...children);
    return made;
  }

  // A number as the field writes it: 1.5B, 2.347 or 6e18.
  function written(value, axis = {}, digits = 5) {
    const size = Math.abs(value);
    const rounded = (number) => String(Number(number.toPrecision(digits)));
    if (size && (axis.is_scientific || size >= 1e15 || size < 1e-3)) {
      return value.toExponential(digits - 1).replace(/\.?0*e\+?/, "e");
    }
    const unit = [[1e12, "T"], [1e9, "B"], [1e6, "M"], [1e3, "k"]].find(([least]) => size >= least);
    return unit ? rounded(value / unit[0]) + unit[1] : rounded(value);
  }

  class Ticks extends Bokeh.Models.BasicTickFormatter {
    doFormat(ticks) {
      const { labels } = this.axis;
      const clipped = (text) => (text.length > 22 ? `${text.slice(0, 9)}…${text.slice(-12)}` : text);
      return ticks.map((tick) => (labels ? clipped(labels[tick] ?? "") : written(tick, this.axis, 8)));
    }
  }

  // Over a few powers of ten, Bokeh's own ticks are evenly apart in value, and so crowd at one end.
  function logTicks([low, high]) {
    const powers = Math.log10(high / low);
    if (!(powers > 0.8 && powers < 3)) return null;
    const first = Math.floor(Math.log10(low));
    return [0, 1, 2, 3].flatMap((power) => (powers < 2 ? [1, 2, 5] : [1, 3]).map((step) => step * 10 ** (first + power)));
  }

  // An exponential moving average over the raw points, of which a stretch may have many.
  function smoothed(stretches, strength) {
    const total = stretches.points.reduce((sum, points) => sum + points, 0);
    const memory = (total / 10) ** strength;
    let sum = 0;
    let weight = 0;
    const y = stretches.y.map((mean, at) => {
      if (mean === null) return null;
      const kept = Math.exp(-stretches.points[at] / memory);
      sum = sum * kept + mean * (1 - kept);
      weight = weight * kept + 1 - kept;
      return sum / weight;
    });
    return { x: stretches.x, y };
  }

  function extent(values, isLog, margin) {
    let [low, high] = [Infinity, -Infinity];
    for (const value of values) {
      if (value === null || (isLog && value <= 0)) continue;
      [low, high] = [Math.min(low, value), Math.max(high, value)];
    }
    if (low > high) return [1, 10];
    return widened([low, high], isLog, 1 + 2 * margin);
  }

  function widened([low, high], isLog, factor, middle = null) {
    const [to, from] = isLog ? [Math.log, Math.exp] : [Number, Number];
    const centre = middle === null ? (to(low) + to(high)) / 2 : to(middle);
    const half = ((to(high) - to(low)) * factor) / 2 || Math.abs(centre) / 10 || 1;
    return [from(centre - half), from(centre + half)];
  }

  class Chart {
    constructor(figure) {
      this.figure = figure;
      this.json = figure.querySelector("script").textContent;
      this.spec = JSON.parse(this.json);
      const { key, x, y } = this.spec;
      const asked = new URLSearchParams(IN_VIEWER ? location.search : "");
      const span = (name) => {
        const ends = asked.get(`${key}.${name}`)?.split("_").map(Number);
        return ends?.length === 2 && ends.every(Number.isFinite) && ends[0] !== ends[1] ? ends : null;
      };
      const flag = (name, usual) => (asked.get(`${key}.${name}`) ?? String(+Boolean(usual))) === "1";
      this.state = {
        x: span("x"),
        y: span("y"),
        logx: flag("logx", x.is_log),
        logy: flag("logy", y.is_log),
        smoothing: Math.min(Math.max(Number(asked.get(`${key}.smoothing`)) || 0, 0), 1),
        hidden: new Set(asked.getAll(`${key}.hide`)),
      };
      this.tip = element("div", { className: "tip", hidden: true, role: "status" });
      this.dot = element("div", { className: "dot", hidden: true });
      this.plot = element("div", { className: "plot", tabIndex: 0, role: "group" }, this.dot, this.tip);
      this.plot.ariaLabel = `${this.spec.title} Arrow keys read its values.`;
      this.plot.style.height = `${this.spec.height ?? 300}px`;
      this.legend = element("div", { className: "legend" });
      this.printed = element("div", { className: "printed" });
      figure.append(this.controls(), this.plot, this.printed, this.legend);
      this.listen();
      this.state.x && this.spec.source ? this.refine() : this.draw();
    }

    controls() {
      const { state, spec } = this;
      const button = (text, action) => element("button", { type: "button", onclick: action }, text);
      const box = (name, text) => {
        const input = element("input", { type: "checkbox", checked: state[name] });
        input.onchange = () => this.change({ [name]: input.checked, x: null, y: null });
        return element("label", {}, input, text);
      };
      const found = [box("logx", "Log x"), ...(spec.y.labels ? [] : [box("logy", "Log y")])];
      if (spec.series.some((each) => each.stretches)) {
        const slider = element("input", { type: "range", min: 0, max: 1, step: 0.1, value: state.smoothing });
        slider.onchange = () => this.change({ smoothing: Number(slider.value) });
        found.push(element("label", {}, "Smoothing", slider));
      }
      const zoom = (factor) => () => {
        const middle = this.pointed ? this.pointed.series.x[this.pointed.at] : null;
        this.change({ x: widened(this.spans.x, state.logx, factor, middle), y: null });
      };
      found.push(button("Zoom in", zoom(0.4)), button("Zoom out", zoom(2.5)));
      found.push(button("Reset", () => this.change({ x: null, y: null })));
      return element("div", { className: "controls" }, ...found);
    }

    change(changes) {
      Object.assign(this.state, changes);
      if (IN_VIEWER) this.keepInAddress();
      return "x" in changes && this.spec.source ? this.refine() : this.draw();
    }

    keepInAddress() {
      const { state, spec } = this;
      const address = new URL(location);
      const values = {
        x: state.x ? [state.x.join("_")] : [],
        y: state.y ? [state.y.join("_")] : [],
        logx: state.logx === Boolean(spec.x.is_log) ? [] : [+state.logx],
        logy: state.logy === Boolean(spec.y.is_log) ? [] : [+state.logy],
        smoothing: state.smoothing ? [state.smoothing] : [],
        hide: state.hidden,
      };
      for (const [name, own] of Object.entries(values)) {
        address.searchParams.delete(`${spec.key}.${name}`);
        for (const value of own) address.searchParams.append(`${spec.key}.${name}`, value);
      }
      history.replaceState(null, "", address);
    }

    // The server thins the part that is shown anew, so zooming in reaches the raw points.
    async refine() {
      this.figure.ariaBusy = "true";
      const span = this.state.x;
      let spec = JSON.parse(this.json);
      if (span) {
        const answer = await fetch(`${spec.source}&${new URLSearchParams({ from: span[0], to: span[1] })}`).catch(() => null);
        spec = answer?.ok ? await answer.json() : spec;
      }
      if (span !== this.state.x) return;
      this.spec = spec;
      await this.draw();
    }

    update(json) {
      if (json === this.json) return;
      [this.json, this.spec] = [json, JSON.parse(json)];
      this.spec.source ? this.refine() : this.draw();
    }

    get shown() {
      return this.spec.series.filter((each) => !this.state.hidden.has(each.name));
    }

    spansOf() {
      const { spec, state, shown } = this;
      const across = (each) => ["ranges", "columns"].includes(each.kind);
      const ends = (each) => [...(each.low ?? []), ...(each.high ?? [])];
      const marks = spec.y.labels ? (spec.marks ?? []).map((mark) => mark.x) : [];
      const places = shown.flatMap((each) => [...each.x, ...(across(each) ? ends(each) : [])]);
      const x = state.x ?? extent([...places, ...marks], state.logx, spec.y.labels ? 0.1 : 0.03);
      if (spec.y.labels) return { x, y: [spec.y.labels.length - 0.5, -1] };
      const isWithin = (place) => place >= x[0] && place <= x[1];
      const heights = shown.flatMap((each) => [
        ...each.y.filter((_, at) => isWithin(each.x[at])),
        ...(each.kind === "band" ? ends(each).filter((_, at) => isWithin(each.x[at % each.x.length])) : []),
        ...(each.kind === "columns" ? [0] : []),
      ]);
      const usual = spec.y.span && !state.x && !state.logy && !state.hidden.size;
      return { x, y: state.y ?? extent(usual ? spec.y.span : heights, state.logy, 0.08) };
    }

    newFigure() {
      const { spec, state, spans } = this;
      const canDrag = !matchMedia("(pointer: coarse)").matches;
      const made = Bokeh.Plotting.figure({
        x_range: new Bokeh.Range1d({ start: spans.x[0], end: spans.x[1] }),
        y_range: new Bokeh.Range1d({ start: spans.y[0], end: spans.y[1] }),
        x_axis_type: state.logx ? "log" : "linear",
        y_axis_type: state.logy ? "log" : "linear",
        tools: canDrag ? [new Bokeh.BoxZoomTool({ dimensions: spec.y.labels ? "width" : "auto" })] : [],
        toolbar_location: null,
        output_backend: "svg",
        sizing_mode: "stretch_both",
        outline_line_color: null,
        min_border_right: 18,
      });
      const sides = [
        [made.xaxes[0], spec.x, state.logx && logTicks(spans.x)],
        [made.yaxes[0], spec.y, spec.y.labels?.map((_, at) => at) ?? (state.logy && logTicks(spans.y))],
      ];
      for (const [axis, own, ticks] of sides) {
        axis.setv({
          axis_label: own.title,
          axis_label_text_font_style: "normal",
          axis_label_text_font: FONT,
          axis_label_text_color: SOFT,
          major_label_text_font: FONT,
          axis_line_color: "#aab3be",
          major_tick_line_color: "#aab3be",
          minor_tick_line_color: null,
          formatter: Object.assign(new Ticks(), { axis: own }),
        });
        if (ticks) axis.ticker = new Bokeh.FixedTicker({ ticks });
        else axis.ticker.desired_num_ticks = 5;
      }
      for (const grid of made.center) {
        grid.setv({ grid_line_color: "#edf0f3", ticker: sides[grid.dimension][0].ticker });
      }
      return made;
    }

    drawSeries(made, each) {
      const { state, spans } = this;
      const numbers = (values, isLog) => values.map((v) => (v === null || (isLog && v <= 0) ? NaN : v));
      const xy = (own) => ({ x: numbers(own.x, state.logx), y: numbers(own.y, state.logy) });
      const { x, y } = xy(each);
      const color = each.colour;
      const line = { line_color: color, line_width: 1.4, line_dash: each.is_dashed ? "dashed" : "solid" };
      if (each.kind === "band") made.varea({ x, y1: each.low, y2: each.high, fill_color: color, fill_alpha: 0.16 });
      if (each.kind === "stairs") made.step({ x, y, mode: "after", ...line });
      if (each.kind === "columns") made.quad({ left: each.low, right: each.high, top: y, bottom: spans.y[0], color });
      if (each.kind === "ranges") made.segment({ x0: each.low, x1: each.high, y0: y, y1: y, ...line });
      if (each.kind === "points" || each.kind === "ranges") {
        made.scatter({ x, y, color, marker: each.marker ?? "circle", size: each.marker === "star" ? 14 : 6 });
      }
      if (each.kind !== "line" && each.kind !== "band") return;
      const isSmoothed = state.smoothing && each.stretches?.x.length > 10;
      made.line({ x, y, ...line, line_alpha: isSmoothed ? 0.25 : 1 });
      if (isSmoothed) made.line({ ...xy(smoothed(each.stretches, state.smoothing)), ...line, line_width: 2 });
      if (!each.steps) return;
      const isAlone = (at) => y.length < FEW_POINTS || !(Number.isFinite(y[at - 1]) || Number.isFinite(y[at + 1]));
      const dots = { x: x.filter((_, at) => isAlone(at)), y: y.filter((_, at) => isAlone(at)) };
      if (dots.x.length) made.scatter({ ...dots, color, size: 4 });
      const top = widened(spans.y, state.logy, 0.95)[1];
      if (each.not_finite.length) made.scatter({ x: each.not_finite, y: top, color, marker: "x", size: 9, line_width: 2 });
    }

    drawMarks(made) {
      const to = this.state.logx ? Math.log : Number;
      const [first, last] = this.spans.x.map(to);
      let captioned = -Infinity;
      for (const mark of [...(this.spec.marks ?? [])].sort((a, b) => a.x - b.x)) {
        const share = (to(mark.x) - first) / (last - first);
        const pixel = share * (this.plot.clientWidth - 80);
        if (!(share >= 0 && share <= 1) || pixel - captioned < CAPTION_PIXELS) continue;
        captioned = pixel;
        const style = { line_color: mark.colour, line_dash: [2, 3] };
        made.add_layout(new Bokeh.Span({ location: mark.x, dimension: "height", ...style }));
        const isLeft = pixel > CAPTION_PIXELS;
        made.add_layout(new Bokeh.Label({
          x: mark.x,
          y: this.spans.y[1],
          x_offset: isLeft ? -3 : 3,
          text: mark.caption,
          text_align: isLeft ? "right" : "left",
          text_baseline: "top",
          text_color: mark.colour,
          text_font: FONT,
          text_font_size: "11px",
        }));
      }
    }

    drawLegend() {
      const colours = new Map(this.spec.series.map((each) => [each.name, each.colour]));
      colours.delete("");
      const names = JSON.stringify([...colours]);
      if (names === this.names) return;
      this.names = names;
      this.legend.replaceChildren(...[...colours].map(([name, colour]) => {
        const input = element("input", { type: "checkbox", checked: !this.state.hidden.has(name) });
        const swatch = element("span", { className: "swatch" });
        swatch.style.background = colour;
        input.onchange = () => {
          this.state.hidden[input.checked ? "delete" : "add"](name);
          this.change({});
        };
        return element("label", {}, input, swatch, element("span", {}, name));
      }));
    }

    async draw() {
      this.figure.ariaBusy = "true";
      this.spans = this.spansOf();
      const made = this.newFigure();
      this.latest = made;
      for (const each of this.shown) this.drawSeries(made, each);
      this.drawMarks(made);
      this.drawLegend();
      const holder = element("div", { className: "drawn" });
      this.plot.prepend(holder);
      const view = await Bokeh.Plotting.show(made, holder);
      if (made !== this.latest) return view.remove(), holder.remove();
      this.view?.remove();
      this.holder?.remove();
      [this.view, this.holder, this.pointed] = [view, holder, null];
      this.tip.hidden = this.dot.hidden = true;
      let waiting;
      made.x_range.change.connect(() => {
        const x = [made.x_range.start, made.x_range.end];
        clearTimeout(waiting);
        if (x.join() !== this.spans.x.join()) {
          waiting = setTimeout(() => this.change({ x, y: [made.y_range.start, made.y_range.end] }), 50);
        }
      });
      this.figure.ariaBusy = "false";
    }

    pixelsOf(series, at) {
      const { x_scale, y_scale } = this.view.frame;
      return [x_scale.compute(series.x[at]), y_scale.compute(series.y[at] ?? this.spans.y[1])];
    }

    point(series, at) {
      this.pointed = series ? { series, at } : null;
      this.tip.hidden = this.dot.hidden = !series;
      if (!series) return;
      const { x, y } = this.spec;
      const between = series.low ? ` (${written(series.low[at])} to ${written(series.high[at])})` : "";
      const isBand = series.kind === "band";
      const step = series.steps && `step ${series.steps[at].toLocaleString("en")}`;
      const lines = [
        step,
        !(step && x.title === "steps") && `${x.title}: ${written(series.x[at], x)}${isBand ? "" : between}`,
        !y.labels && `${series.detail || y.title}: ${series.y[at] === null ? "none" : written(series.y[at])}${isBand ? between : ""}`,
        series.link && "Click, or press Enter, for its documents.",
      ];
      const name = element("b", {}, series.notes?.[at] ?? series.name);
      this.tip.replaceChildren(name, ...lines.filter(Boolean).map((line) => element("div", {}, line)));
      const [left, top] = this.pixelsOf(series, at);
      const within = (value, most) => `${Math.min(Math.max(value, 0), most)}px`;
      const { clientWidth: width, clientHeight: height } = this.plot;
      Object.assign(this.dot.style, { left: within(left, width), top: within(top, height), borderColor: series.colour });
      this.tip.style.left = within(left > width / 2 ? left - this.tip.offsetWidth - 12 : left + 12, width - this.tip.offsetWidth);
      this.tip.style.top = within(top + 12, height - this.tip.offsetHeight);
    }

    pointNear(event) {
      const box = this.plot.getBoundingClientRect();
      let [nearest, least] = [[], NEAR_PIXELS];
      for (const series of this.view ? this.shown : []) {
        series.x.forEach((_, at) => {
          const [x, y] = this.pixelsOf(series, at);
          const distance = Math.hypot(x + box.left - event.clientX, (y + box.top - event.clientY) / 4);
          if (series.y[at] !== null && distance <= least) [nearest, least] = [[series, at], distance];
        });
      }
      this.point(...nearest);
    }

    follow() {
      const { series, at } = this.pointed ?? {};
      if (series?.link) location.assign(series.link + series.steps[at]);
    }

    // Left and right go along a series, and up and down between them.
    press(event) {
      const shown = this.shown.filter((each) => each.x.length);
      if (!shown.length || !this.view) return;
      let { series, at } = this.pointed ?? { series: shown[0], at: -1 };
      const along = { ArrowLeft: -1, ArrowRight: 1, PageUp: -25, PageDown: 25, Home: -Infinity, End: Infinity };
      const between = { ArrowUp: -1, ArrowDown: 1 };
      if (event.key in along) at += along[event.key];
      else if (event.key in between) series = shown.at((shown.indexOf(series) + between[event.key]) % shown.length);
      else return event.key === "Enter" ? this.follow() : undefined;
      event.preventDefault();
      this.point(series, Math.min(Math.max(at, 0), series.x.length - 1));
    }

    listen() {
      let pressed = [];
      this.plot.addEventListener("pointermove", (event) => this.pointNear(event), true);
      this.plot.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && this.point());
      this.plot.addEventListener("keydown", (event) => this.press(event), true);
      this.plot.addEventListener("dblclick", () => this.change({ x: null, y: null }));
      this.plot.addEventListener("pointerdown", (event) => {
        pressed = [event.clientX, event.clientY, this.pointed];
        this.pointNear(event);
      }, true);
      this.plot.addEventListener("pointerup", (event) => {
        const [x, y, before] = pressed;
        const isStill = Math.hypot(event.clientX - x, event.clientY - y) < 4;
        if (isStill && before?.at === this.pointed?.at) this.follow();
      }, true);
    }

    // A copy that scales with the paper, since the browser lays nothing out anew before it prints.
    copyForPaper() {
      const drawing = this.view?.export("svg").ctx.get_svg().cloneNode(true);
      drawing?.setAttribute("viewBox", `0 0 ${this.plot.clientWidth} ${this.plot.clientHeight}`);
      this.printed.replaceChildren(drawing ?? "");
    }
  }

  // A live page calls this with each chart as the server has it now.
  window.showChart = (figure) => {
    if (charts.get(figure.id)?.figure.isConnected) {
      const shown = charts.get(figure.id);
      shown.figure.querySelector("figcaption").replaceWith(figure.querySelector("figcaption"));
      shown.update(figure.querySelector("script").textContent);
    } else charts.set(figure.id, new Chart(figure));
  };
  document.querySelectorAll("figure.chart").forEach(window.showChart);
  addEventListener("beforeprint", () => charts.forEach((chart) => chart.copyForPaper()));
})();
