// Charts on one time axis: calls per second, the share admitted where a rate can limit it, and the share that failed.
import { byId, patch } from './dom.js';
import { clock, number, share } from './format.js';
import { hasQuota } from './limits.js';
import { cornersOf } from './timeline.js';

const { uPlot } = window;
const FONT = '12px system-ui, sans-serif';
const compact = new Intl.NumberFormat('en', { notation: 'compact' });

// A canvas cannot read CSS variables, so they are looked up at each draw.
const paint = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

export class Charts {
  #corners = [];
  #shown = null;
  #calls;
  #admitted;
  #failures;

  constructor() {
    // The stack is drawn tallest first, so each layer covers the foot of the one before.
    const layer = (label, field, colour) => ({
      label, colour, width: 0, fill: paint(colour), value: this.#readout((step) => number(step[field])),
    });
    this.#calls = this.#plot('calls-chart', 190, { range: (_, __, most) => [0, Math.max(1, most * 1.08)], unit: '' }, [
      layer('Refused', 'refused', 'chart-refused'),
      layer('Succeeded', 'succeeded', 'chart-succeeded'),
      layer('Failed', 'failed', 'chart-failed'),
      {
        label: 'Would be refused', colour: 'ink', class: 'would-refuse', width: 1.5, dash: [3, 3], stroke: paint('ink'),
        value: this.#readout((step) => number(step.wouldRefuse)),
      },
    ]);
    this.#admitted = this.#plot('admitted-chart', 130, { range: [0, 104], unit: '%' }, [{
      label: 'Admitted', colour: 'recovering', width: 2, stroke: paint('recovering'), fill: paint('recovering-wash'),
      value: this.#readout((step) => (step.admittedPercent === null ? '–' : share(step.admittedPercent))),
    }]);
    const percent = (value) => (value === null ? '–' : `${number(value)}%`);
    this.#failures = this.#plot('failures-chart', 150, { range: [0, 104], unit: '%' }, [
      {
        label: 'Failed', colour: 'chart-failed', width: 2, stroke: paint('chart-failed'), fill: paint('open-wash'),
        value: this.#readout((step) => percent(step.failurePercent)),
      },
      {
        label: 'Threshold', colour: 'ink', width: 1.5, dash: [6, 4], stroke: paint('ink'),
        value: () => percent(this.#shown?.policy.failure_percent || null),
      },
    ]);
    document.addEventListener('themechange', () => this.#plots.forEach((plot) => plot.redraw(false, true)));
  }

  get #plots() {
    return [this.#calls, this.#admitted, this.#failures];
  }

  show(breaker) {
    if (breaker === this.#shown) return;
    this.#shown = breaker;
    this.#corners = cornersOf(breaker);
    const column = (value) => this.#corners.map(value);
    const times = column((step) => step.at);
    this.#calls.setData([
      times,
      column((step) => step.failed + step.succeeded + step.refused),
      column((step) => step.failed + step.succeeded),
      column((step) => step.failed),
      column((step) => step.wouldRefuse || null),
    ]);
    byId('calls-chart').classList.toggle('shadowed', Boolean(breaker.shadow) || this.#corners.some((step) => step.wouldRefuse > 0));
    patch(byId('admitted-title'), breaker.shadow ? 'Share of calls that would be admitted' : 'Share of calls admitted');
    byId('admitted').hidden = !breaker.adaptive && !hasQuota(breaker);
    this.#admitted.setData([times, column((step) => step.admittedPercent)]);
    this.#failures.setData([times, column((step) => step.failurePercent), column(() => breaker.policy.failure_percent || null)]);
    for (const plot of this.#plots) plot.setLegend({ idx: plot.cursor.idx ?? null });
  }

  // The legend gives the step under the pointer, or else the latest.
  #readout(describe) {
    return (_plot, _value, _series, index) => {
      const step = this.#corners.at(index ?? -1);
      return step ? describe(step) : '–';
    };
  }

  #plot(id, height, { range, unit }, series) {
    const host = byId(id);
    const axis = { font: FONT, stroke: paint('muted'), ticks: { show: false }, grid: { stroke: paint('line'), width: 1 } };
    const plot = new uPlot({
      width: 600,
      height,
      ms: 1,
      padding: [10, 28, 0, 0],
      scales: { y: { range } },
      cursor: { y: false, points: { show: false }, drag: { x: false }, sync: { key: 'breaker' } },
      legend: { markers: { width: 0, fill: (_, index) => (index > 0 ? `var(--${series[index - 1].colour})` : null) } },
      axes: [
        { ...axis, size: 28, space: 90, grid: { show: false }, values: (_, times) => times.map(clock) },
        { ...axis, size: 48, space: 28, values: (_, values) => values.map((value) => compact.format(value) + unit) },
      ],
      series: [
        { label: 'At', value: this.#readout((step) => clock(step.at)) },
        ...series.map((one) => ({ ...one, points: { show: false } })),
      ],
    }, [[], ...series.map(() => [])], host);
    new ResizeObserver(() => host.clientWidth > 0 && plot.setSize({ width: host.clientWidth, height })).observe(host);
    return plot;
  }
}
