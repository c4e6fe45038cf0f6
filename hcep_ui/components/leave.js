// Goes to another page as the browser's own Forward would. Streamlit's switch_page first rewrites the present page's
// address, so that Back would lead to this page with the next one's settings.
export default function ({ data: { address, click } }) {
  if (window.hcepLastClick === click) return;
  window.hcepLastClick = click;
  history.pushState({}, "", address);
  window.dispatchEvent(new PopStateEvent("popstate"));
}
