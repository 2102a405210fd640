// The little of Plotly that the pages use.
declare const Plotly: {
  newPlot(holder: HTMLElement, data: object[], layout: object, config: object): Promise<unknown>;
  relayout(holder: HTMLElement, changes: object): Promise<unknown>;
};
