"""What any operator needs: an API client, a cache, a work queue, a Lease, server-side apply and conditions."""
