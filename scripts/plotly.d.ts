// The little of Plotly that the pages use.
declare const Plotly: {
  react(holder: HTMLElement, data: object[], layout: object, config: object): Promise<unknown>;
};
