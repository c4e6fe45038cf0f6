// A button that saves, as SVG, the Plotly chart in the container with a given class.
export default function ({ data: { container, filename }, parentElement }) {
  const button = parentElement.querySelector("button");
  const drawnChart = () => document.querySelector(`.${container} .js-plotly-plot:has(.main-svg)`);

  // Streamlit loads Plotly only when the first chart is shown, which may be after this button.
  const waiting = setInterval(() => {
    if (drawnChart()) {
      button.disabled = false;
      clearInterval(waiting);
    }
  }, 100);

  button.onclick = () => {
    const chart = drawnChart();
    const { width, height } = chart.layout;
    window.Plotly.downloadImage(chart, { format: "svg", filename, width, height });
  };
  return () => clearInterval(waiting);
}
