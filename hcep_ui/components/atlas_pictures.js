// Passes the map's requests for thumbnails to the server, and the answers back.
export default function ({ data: { pictures }, setTriggerValue }) {
  if (pictures.length) window.dispatchEvent(new CustomEvent("hcep-pictures", { detail: pictures }));
  window.hcepAskForPictures = (rows) => setTriggerValue("rows", rows);
}
